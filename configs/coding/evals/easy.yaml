# One small change in one file, which the objective names.
entity: coder

cases:
  - name: a total is one short
    goal:
      objective: total(n) in sums.py should add the numbers from 1 to n, n included. It leaves n out. Fix it.
      check: python3 check.py
    files:
      sums.py: |
        def total(n):
            return sum(range(1, n))
      check.py: |
        from sums import total
        assert total(3) == 6, total(3)
        print("ok")
    hidden_tests: |
      from sums import total
      assert [total(n) for n in (0, 1, 4, 100)] == [0, 1, 10, 5050]

  - name: a misspelt name
    goal:
      objective: greet() in greeting.py crashes with a NameError. Fix it.
      check: python3 check.py
    files:
      greeting.py: |
        def greet(name):
            return "Hello, " + nmae + "!"
      check.py: |
        from greeting import greet
        assert greet("Ada") == "Hello, Ada!"
        print("ok")
    hidden_tests: |
      from greeting import greet
      assert greet("world") == "Hello, world!" and greet("") == "Hello, !"

  - name: the wrong operator
    goal:
      objective: area() in shapes.py returns the wrong area for a rectangle. Fix it.
      check: python3 check.py
    files:
      shapes.py: |
        def area(width, height):
            return width + height


        def perimeter(width, height):
            return 2 * (width + height)
      check.py: |
        from shapes import area
        assert area(3, 4) == 12, area(3, 4)
        print("ok")
    hidden_tests: |
      from shapes import area, perimeter
      assert (area(5, 6), area(0, 9), perimeter(5, 6)) == (30, 0, 22)

  - name: a missing return
    goal:
      objective: double_all() in lists.py returns None. It should return the list of doubled numbers.
      check: python3 check.py
    files:
      lists.py: |
        def double_all(numbers):
            doubled = [2 * number for number in numbers]
      check.py: |
        from lists import double_all
        assert double_all([1, 2]) == [2, 4]
        print("ok")
    hidden_tests: |
      from lists import double_all
      assert double_all([]) == [] and double_all([-3, 5]) == [-6, 10]

  - name: the mean of nothing
    goal:
      objective: mean() in stats.py crashes on an empty list. Make it return 0 for one.
      check: python3 check.py
    files:
      stats.py: |
        def mean(numbers):
            return sum(numbers) / len(numbers)
      check.py: |
        from stats import mean
        assert mean([]) == 0
        assert mean([2, 4]) == 3
        print("ok")
    hidden_tests: |
      from stats import mean
      assert (mean([]), mean([1, 2]), mean([-4])) == (0, 1.5, -4)

  - name: a missing import
    goal:
      objective: hypotenuse() in triangle.py crashes. Fix it.
      check: python3 check.py
    files:
      triangle.py: |
        def hypotenuse(a, b):
            return math.sqrt(a * a + b * b)
      check.py: |
        from triangle import hypotenuse
        assert hypotenuse(3, 4) == 5
        print("ok")
    hidden_tests: |
      from triangle import hypotenuse
      assert hypotenuse(5, 12) == 13 and abs(hypotenuse(1, 1) - 1.41421) < 1e-4

  - name: a boundary
    goal:
      objective: is_adult() in ages.py should be true from the age of 18 on, but it is false at 18. Fix it.
      check: python3 check.py
    files:
      ages.py: |
        def is_adult(age):
            return age > 18
      check.py: |
        from ages import is_adult
        assert is_adult(18)
        print("ok")
    hidden_tests: |
      from ages import is_adult
      assert [is_adult(age) for age in (0, 17, 17.5, 18, 70)] == [False, False, False, True, True]

  - name: a new function
    goal:
      objective: Add a function is_odd(number) to parity.py. Keep is_even.
      check: python3 check.py
    files:
      parity.py: |
        def is_even(number):
            return number % 2 == 0
      check.py: |
        from parity import is_odd
        assert is_odd(3) and not is_odd(4)
        print("ok")
    hidden_tests: |
      from parity import is_even, is_odd
      assert is_odd(-7) and not is_odd(0) and is_even(2) and not is_even(9)

  - name: letter case
    goal:
      objective: count_vowels() in vowels.py misses capital vowels. Make it count them too.
      check: python3 check.py
    files:
      vowels.py: |
        def count_vowels(text):
            return sum(letter in "aeiou" for letter in text)
      check.py: |
        from vowels import count_vowels
        assert count_vowels("Ada") == 2
        print("ok")
    hidden_tests: |
      from vowels import count_vowels
      assert [count_vowels(text) for text in ("AEIOU", "xyz", "Oboe")] == [5, 0, 3]

  - name: the wrong order
    goal:
      objective: top() in scores.py should return the highest scores, highest first. It returns the lowest. Fix it.
      check: python3 check.py
    files:
      scores.py: |
        def top(scores, count):
            return sorted(scores)[:count]
      check.py: |
        from scores import top
        assert top([1, 9, 5], 2) == [9, 5], top([1, 9, 5], 2)
        print("ok")
    hidden_tests: |
      from scores import top
      assert top([3, 3, 8, 1], 3) == [8, 3, 3] and top([1, 2], 0) == [] and top([4], 5) == [4]
