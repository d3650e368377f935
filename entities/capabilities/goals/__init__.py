"""Coding goals: work that goes on in phases, outlives its worker and ends only on evidence."""
