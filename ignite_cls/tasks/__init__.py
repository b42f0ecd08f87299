"""What differs between tasks: labels, transforms, loss, decoding, scores, prediction and export."""
