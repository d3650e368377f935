name: The crier
routines:
  dawn: {schedule: every day at 6am, description: Call out one line to wake the village.}
