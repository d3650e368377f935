"""The checks that stand between a request for a tool and its effect."""
