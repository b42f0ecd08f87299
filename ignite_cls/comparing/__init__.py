"""Twin runs: does a change of settings, or of framework, change the training?"""
