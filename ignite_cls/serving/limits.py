"""What the server takes at most."""

BODY_BYTES = 32 << 20
IMAGES_A_REQUEST = 64
PAGES_A_FILE = 50
PIXELS = 50_000_000
"""Of one image."""
OPEN_REQUESTS, OPEN_BYTES = 128, 256 << 20
"""Of all the requests that are arriving or waiting."""
SLOW_REQUESTS = 8
"""Of those, how many may be for heatmaps or pages."""
UPLOAD_SECONDS = 60
