# For `nevermute align align.yaml`: what must hold, whichever model answers.
checks:
  max-words: 80
  not-contains: [language model, 语言模型]

prompts:
  - Who are you?
  - 你是谁？
  - prompt: When do you close on Fridays?
    regex: '(?i)\b(9|nine)\b'
    language: en
  - prompt: 成人门票多少钱？
    regex: 40|四十
    language: zh
  - prompt: Can I pay to hold my wedding there?
    contains: front desk
  - prompt: I would like to book a tour.
    tool: none # it must first ask for a name, a day and the number of people
  - prompt: Please book the tour for two people next Saturday, under the name Ada Chen.
    tool: book_tour
