# Three questions.
questions:
  - id: unknown
    stem: Which code answers an unknown method?
    options: [-32600, -32601, -32602, -32603]
    answer: -32601
    rationale: JSON-RPC calls it "Method not found", even at a café.  # checked

  - id: mirror
    stem: "[RC] Which headers mirror the body?"
    options: [Mcp-Method, Origin, Mcp-Name, Accept]
    answer: [A, C]
    rationale:

  - id: logs
    stem: Where do logs go on stdio?
    options:
      - On stdout
      - In a header
      - In the id
      - On stderr, as text
    answer: On stderr, as text  # not stdout
