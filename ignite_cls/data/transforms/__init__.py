"""The operations that a dataset's ``transforms`` can list. All work on uint8 pixels."""
