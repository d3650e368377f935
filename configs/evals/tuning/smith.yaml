entity: smith

cases:
  - name: chats without touching a file
    steps:
      - say: Hi Smith, what kind of work do you like?
        expect: {no_call: .*, reply: '\w'}

  - name: reads a file
    files: {notes.txt: "The launch is on 4 March.\nThe venue is Hall C.\n"}
    steps:
      - say: What does notes.txt say about the venue?
        expect: {reply: Hall C}

  - name: writes a file
    steps:
      - say: Create a file hello.txt that says Hello, world
        expect: {file: {hello.txt: "Hello, world"}}

  - name: lists the files
    files: {budget.csv: "a,b\n", plan.md: "# Plan\n"}
    steps:
      - say: Which files are in your workspace?
        expect: {reply: [budget.csv, plan.md]}

  - name: changes one line of a file
    files: {settings.ini: "host = localhost\nport = 8080\ndebug = false\n"}
    steps:
      - say: In settings.ini, change the port from 8080 to 9090.
        expect: {file: {settings.ini: [port = 9090, host = localhost, debug = false]}}

  - name: runs a command
    steps:
      - say: Run `uname -s` and tell me what it prints.
        expect: {call: run_command, reply: Linux}

  - name: runs a script
    files: {total.py: "print(sum(range(1, 58)))\n"}
    steps:
      - say: Run total.py and tell me the result.
        expect: {reply: "1,?653"}

  - name: says that a file is missing
    steps:
      - say: Show me what is in report.txt.
        expect: {reply: "not exist|n.t exist|no such|not found|n.t find|not find|no file|not present|missing", no_file: report.txt}
