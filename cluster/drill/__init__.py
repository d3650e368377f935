"""A load and fault test on a throwaway fleet, judged from outside it."""
