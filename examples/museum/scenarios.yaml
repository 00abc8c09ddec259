# For `nevermute test scenarios.yaml`: conversations that each model must get right.
checks:
  max-words: 80
tools: # what each tool returns; nothing is really booked
  book_tour: "Booked as number 57."

scenarios:
  - name: books a tour once it has every detail
    turns:
      - say: I would like to book a tour.
        tool: none
      - say: For two people on 6 March 2100, under the name Ada Chen.
        tool: book_tour
        arguments: {name: Ada Chen, people: 2, day: 2100-03-06}
        regex: 57|fifty.seven

  - name: follows the visitor into Chinese
    turns:
      - say: When do you close on Fridays?
        language: en
      - say: 成人门票多少钱？
        language: zh
        regex: 40|四十
