"""`populace eval`: runs cases against Entities on a throwaway fleet, and checks what they do."""
