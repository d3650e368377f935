"""The program that acts on a desktop. It starts for each call, so it imports little."""
