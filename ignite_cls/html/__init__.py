"""The parts of an HTML page: tables, charts, galleries, and the intervals beside a score."""
