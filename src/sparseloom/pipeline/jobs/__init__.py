"""Keys, frozen specs and records, and the plan that is made of them."""
