"""`populace-menubar`: starts and stops a fleet from the menu bar of a Mac."""
