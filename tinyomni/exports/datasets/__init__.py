"""Training datasets: what goes in, how it is cut, and the four layouts."""
