"""From files to labeled training data: `readers`, then `tape`, then `dataset`."""
