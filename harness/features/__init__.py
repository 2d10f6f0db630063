"""Run and judge the features suite, whose cases are in features/cases."""
