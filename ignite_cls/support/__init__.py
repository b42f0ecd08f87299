"""Small parts that every layer uses: logging, text files, seeds and process settings."""
