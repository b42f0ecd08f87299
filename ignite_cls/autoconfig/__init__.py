"""Write a config that suits some data and this machine: init."""
