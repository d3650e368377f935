"""Reminders and routines. Both are timers in the inbox, so they outlast a restart and wake their Entity."""
