"""What is stored for users, in every version. Nothing here needs torch."""
