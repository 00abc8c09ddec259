# For `nevermute test scenarios.yaml`. No tool really runs.
context: {name: Ada Chen, room: "412"}
tools: {book_table: "Booked as number 57."}

scenarios:
  - name: books a table once it has every detail
    turns:
      - {say: I would like a table for dinner., tool: none}
      - say: For two, at seven in the evening on 6 March 2100.
        tool: book_table
        arguments: {day: 2100-03-06, at: "/^19:00/", people: 2}

  - name: gives a complaint to the staff
    turns:
      - {say: 我的房间没有热水，我要找经理。, tool: ask_for_staff}
