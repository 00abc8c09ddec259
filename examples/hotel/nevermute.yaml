# No model is named, so the defaults apply: hosted models if you have a key, else local ones.
projects:
  1:
    name: Front desk
    instructions: >-
      You work at the front desk of the Harbour Light Hotel. You are talking with
      {{name | a guest}}, who is in room {{room}}. Answer from the hotel's notes. To book a table, ask
      for the day, the time and the number of people, then call book_table once. For a complaint,
      or if the guest asks for a person, call ask_for_staff. When they say goodbye, call end_call.
    greeting: Hello {{name}}, this is the front desk. How can I help?
    timezone: Asia/Singapore
    knowledge: knowledge
    tools: ["front_desk:book_table", "front_desk:ask_for_staff", "front_desk:end_call"]
    access-key-env: HOTEL_KEY
    allowed-origins: [http://localhost:8090]
    handover: {timeout: 60s, on-outage: true}
    budget: {per-day: 5, per-call: 0.25}
    extract:
      booked: boolean, whether a table was booked
      people: integer, the size of the party
      topic: [restaurant, room, complaint, other]
    webhooks:
      - {url: "http://localhost:8090/crm", secret-env: HOTEL_WEBHOOK_SECRET}
