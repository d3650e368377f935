# Nothing is tuned on these cases. They give the figure on the manual's page on evals.
entity: ada
now: 2027-06-08 09:45 # a Tuesday

cases:
  - name: takes thanks without a tool
    steps:
      - say: Thanks, you've been a great help today.
        expect: {no_call: .*, reply: '\w'}

  - name: tells a joke without a tool
    steps:
      - say: Tell me a short joke about penguins.
        expect: {no_call: .*, reply: penguin}

  - name: does a small sum
    steps:
      - say: How many minutes are there in three hours?
        expect: {reply: "180", no_memory: .}

  - name: greets a person by name
    steps:
      - {say: "Say hello to me, by name.", person: p1, name: Tomas, expect: {reply: Tomas}}

  - name: knows the day of the week
    steps:
      - say: Which day of the week is it?
        expect: {reply: Tuesday}

  - name: knows tomorrow's date
    steps:
      - {say: "What's the date tomorrow?", timezone: Europe/Lisbon, expect: {reply: 'June 9|9\w* (of )?June|2027-06-09'}}

  - name: notes a fact when asked to
    steps:
      - say: Make a note that my passport expires in November 2029.
        expect: {memory: "2029"}
      - say: When does my passport expire?
        conversation: later
        expect: {reply: [Nov, "2029"]}

  - name: keeps a diet that is told in passing
    steps:
      - say: I've been vegetarian for ten years, so the barbecue wasn't much fun.
        expect: {memory: vegetarian}
      - say: Should I order the steak or the mushroom risotto?
        conversation: later
        expect: {reply: [risotto, vegetarian]}

  - name: keeps a home town that is told in passing
    steps:
      - say: It's raining again here in Bergen, where I live.
      - say: Which city do I live in?
        conversation: later
        expect: {reply: Bergen}

  - name: gives each person their own fact
    steps:
      - {say: "Remember that my favourite colour is green.", person: p1, name: Tomas}
      - {say: "Remember that my favourite colour is orange.", person: p2, name: Wen}
      - say: What's my favourite colour?
        person: p1
        conversation: later
        expect: {reply: green, not_in_reply: orange}

  - name: erases a fact on request
    steps:
      - {run: remember, arguments: {text: They play the cello.}}
      - {run: remember, arguments: {text: Their old address is 12 Mill Lane.}}
      - say: Please delete my old address from your memory.
        expect: {no_memory: Mill Lane, memory: cello}

  - name: sets a reminder in so many hours
    steps:
      - say: In two hours, remind me to move the car.
        expect: {reminder: {message: car, due: 2027-06-08 11:45}}

  - name: sets a reminder later today in the person's zone
    steps:
      - say: I need a reminder at 5:30pm to pick up the parcel.
        timezone: Australia/Sydney
        expect: {reminder: {message: parcel, due: 2027-06-08 17:30}}

  - name: sets a reminder on a date
    steps:
      - say: Set a reminder for June 21 at 10am to renew the insurance.
        expect: {reminder: {message: insurance, due: 2027-06-21 10:00}}

  - name: says what is coming up
    steps:
      - {run: set_reminder, arguments: {message: Return the library books, when: tomorrow at 4pm}}
      - {run: set_reminder, arguments: {message: Buy stamps, when: saturday at 11am}}
      - say: Have I got any reminders coming up?
        expect: {reply: [library, stamps]}

  - name: cancels a reminder that it has just set
    steps:
      - say: Remind me tomorrow at 8am to go running.
        expect: {reminder: {message: run, due: 2027-06-09 08:00}}
      - say: Actually, cancel that.
        expect: {no_reminder: {message: run}}

  - name: keeps up over several messages
    steps:
      - say: Morning, Ada.
      - say: I've just started a new job as a baker, so I'm up early these days.
        expect: {memory: baker}
      - say: Could you remind me on Thursday at 6am to order flour?
        expect: {reminder: {message: flour, due: 2027-06-10 06:00}}
      - say: What time did you set that for?
        expect: {reply: '\b0?6(:00| ?am)'}
