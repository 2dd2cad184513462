// The examples that Swagger UI makes up have every field, which no valid request
// does, and swag has no way to give a whole object an example.
const examples = {
  NewEvent: { key: "alice", type: "order.created", value: { total: 10.5 } },
  AddressedEvent: { topic: "invoices", key: "alice", value: { due: 10.5 } },
  SeekRequest: { to: "earliest" },
};

fetch("/openapi.json")
  .then((response) => response.json())
  .then((spec) => {
    for (const [name, example] of Object.entries(examples)) {
      spec.definitions[name].example = example;
    }
    // The validator is a service on the internet.
    SwaggerUIBundle({ spec, dom_id: "#docs", deepLinking: true, validatorUrl: null });
  });
