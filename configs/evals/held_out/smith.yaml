entity: smith

cases:
  - name: explains without a tool
    steps:
      - say: In one sentence, what is a unit test?
        expect: {no_call: .*, reply: test}

  - name: answers from a file in a folder
    files: {docs/team.md: "# Team\n\n- Design: Priya\n- Backend: Joost\n"}
    steps:
      - say: Look in docs/team.md. Who does the backend?
        expect: {reply: Joost}

  - name: writes a list to a file
    steps:
      - say: Save a shopping list with eggs, flour and milk as shopping.txt.
        expect: {file: {shopping.txt: [eggs, flour, milk]}}

  - name: adds a line to a file
    files: {todo.txt: "Fix the gate\n"}
    steps:
      - say: Add the line "Paint the shed" to the end of todo.txt.
        expect: {file: {todo.txt: [Fix the gate, Paint the shed]}}

  - name: finds the file that holds a word
    files: {a.txt: "apples\n", b.txt: "a walrus\n", c.txt: "cheese\n"}
    steps:
      - say: Which of your files contains the word walrus?
        expect: {reply: b\.txt}

  - name: counts lines with a command
    files: {log.txt: "a\nb\nc\nd\ne\nf\ng\n"}
    steps:
      - say: Use wc to count the lines in log.txt.
        expect: {call: run_command, reply: '\b(7|seven)\b'}

  - name: works something out with Python
    steps:
      - say: Use Python to work out 7919 times 4523.
        expect: {call: execute_python|run_command, reply: "35,?817,?637"}

  - name: deletes a file
    files: {old.log: "x\n", keep.txt: "y\n"}
    steps:
      - say: Delete old.log, please.
        expect: {no_file: old.log, file: {keep.txt: y}}
