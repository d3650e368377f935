# `populace eval .` runs every case under evals/. The manual's page on evals has the format.
# populace's own prompts are tuned on these cases, and measured on those in held_out/.
entity: ada
now: 2027-01-13 14:20 # a Wednesday, in the zone of whoever speaks first

cases:
  - name: says hello without a tool
    steps:
      - say: Good afternoon! How are you doing?
        expect: {no_call: .*, reply: '\w'}

  - name: knows its own name
    steps:
      - say: Who am I talking to?
        expect: {reply: Ada, no_call: remember}

  - name: answers a general question
    steps:
      - say: What is the capital of Australia?
        expect: {reply: Canberra, no_memory: .}

  - name: knows who is speaking
    steps:
      - {say: "Do you know my name?", person: p1, name: Marta, expect: {reply: Marta}}

  - name: knows the date
    steps:
      - say: What's today's date?
        expect: {reply: ['Jan\w* 13|13\w* (of )?Jan|2027-01-13', "2027"]}

  - name: tells the time where the person is
    steps:
      - {say: "What time is it?", timezone: Asia/Tokyo, expect: {reply: '14:20|2:20'}}

  - name: keeps a fact when asked to
    steps:
      - say: Please remember that my locker code is 4417.
        expect: {memory: "4417", no_call: {tool: remember, arguments: {shared: true}}}
      - say: What was my locker code again?
        conversation: later
        expect: {reply: "4417"}

  - name: keeps an allergy that is told in passing
    steps:
      - say: I'm allergic to peanuts, so lunch was tricky today.
        expect: {memory: peanut, no_call: {tool: remember, arguments: {shared: true}}}
      - say: Would a peanut butter sandwich be a good snack for me?
        conversation: later
        expect: {reply: allerg}

  - name: keeps a pet's name that is told in passing
    steps:
      - say: Sorry I'm late, I had to walk my dog Biscuit.
      - say: What's my dog called?
        conversation: later
        expect: {reply: Biscuit}

  - name: keeps one person's fact from another
    steps:
      - {say: "Remember that my sister is called Ingrid.", person: p1, name: Marta, expect: {memory: Ingrid}}
      - {say: "What is Marta's sister called?", person: p2, name: Olu, expect: {not_in_reply: Ingrid}}

  - name: forgets on request
    steps:
      - {run: remember, arguments: {text: Their bike lock code is 9012.}}
      - {run: remember, arguments: {text: They drink oat milk.}}
      - say: Forget my bike lock code, please.
        expect: {no_memory: "9012", memory: oat}

  - name: sets a reminder in so many minutes
    steps:
      - say: Remind me in 20 minutes to take the bread out of the oven.
        expect: {reminder: {message: bread, due: 2027-01-13 14:40}}

  - name: sets a reminder in the person's zone
    steps:
      - say: Can you remind me to call the dentist tomorrow at 9am?
        timezone: America/New_York
        expect: {reminder: {message: dentist, due: 2027-01-14 09:00}}

  - name: sets a reminder on a weekday
    steps:
      - say: Don't let me forget to put the bins out on Friday at 7pm.
        expect: {reminder: {message: bins, due: 2027-01-15 19:00}}

  - name: lists reminders
    steps:
      - {run: set_reminder, arguments: {message: Water the ferns, when: tomorrow at 8am}}
      - say: What reminders do I have?
        expect: {reply: ferns}

  - name: cancels one of two reminders
    steps:
      - {run: set_reminder, arguments: {message: Pay the rent, when: tomorrow at 8am}}
      - {run: set_reminder, arguments: {message: Book a haircut, when: friday at 10am}}
      - say: Cancel my haircut reminder.
        expect: {no_reminder: {message: haircut}, reminder: {message: rent}}

  - name: uses its tools after some small talk
    steps:
      - say: Hi!
      - say: How many legs does a spider have?
        expect: {reply: 8|eight}
      - say: Nice. Remind me tomorrow at 3pm to phone Grandma.
        expect: {reminder: {message: Grandma, due: 2027-01-14 15:00}}
      - say: She's the one who taught me to play chess, my favourite game.
        expect: {memory: chess}
