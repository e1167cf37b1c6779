"""Series and tables of weights: values that are not bars."""
