const { SchemaRegistry, SchemaType } = require('@kafkajs/confluent-schema-registry');

exports.register = async (host, subject, type, schema) => {
  try {
    return { id: (await new SchemaRegistry({ host }).register({ type: SchemaType[type], schema }, { subject })).id };
  } catch (error) {
    if (error.status === undefined) throw error;
    return { status: error.status };
  }
};

exports.encode = async (host, subject, value) => {
  const registry = new SchemaRegistry({ host });
  return (await registry.encode(await registry.getLatestSchemaId(subject), value)).toString('base64');
};

exports.decode = (host, base64) => new SchemaRegistry({ host }).decode(Buffer.from(base64, 'base64'));
