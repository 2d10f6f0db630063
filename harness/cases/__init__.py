"""What is to be checked: a family, its data and prior, and the names under which draws of it may arrive."""
