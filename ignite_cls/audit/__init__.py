"""Find what is wrong with the data itself: wrong labels, copies and outliers."""
