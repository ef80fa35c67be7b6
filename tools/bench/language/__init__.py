"""Times a small language model in Scull beside its peers: `./dev bench language`."""
