"""From hash vector to keys: enrollment, reproduction, helper data and strength."""
