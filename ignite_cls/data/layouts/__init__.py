"""Recognise how a data set is laid out, and write the config section that reads it."""
