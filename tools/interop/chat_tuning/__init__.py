"""Teaches a chat model a new task with Scull and with PEFT: `./dev pretrained chat`."""
