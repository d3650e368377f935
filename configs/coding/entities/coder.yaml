# Works on the coding cases in ../evals: populace eval coding
name: Coder
grants: [files, shell, code_task]
tools:
  shell: {timeout: 60}
