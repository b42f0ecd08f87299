"""Write a first config for some data and this machine."""
