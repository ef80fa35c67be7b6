"""Fine-tunes Hugging Face models on raw files, beside the peers: `./dev pretrained tasks`.

Each task has a module of its name, which writes its data, runs its baselines and scores Scull.
task.py says what such a module provides.
"""
