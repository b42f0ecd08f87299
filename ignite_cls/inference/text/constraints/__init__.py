"""Read only the strings that a pattern or a lexicon allows."""
