"""Text recognisers: an encoder and a decoder. State-dict keys and their order match OpenOCR's."""
