"""Dictionary learning, and restoration patch by patch."""
