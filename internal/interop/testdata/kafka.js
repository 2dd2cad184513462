const { once } = require('node:events');
const { readFileSync } = require('node:fs');
const { Kafka, CompressionTypes, ConfigResourceTypes, Partitioners, logLevel } = require('kafkajs');

function connect(to) {
  return new Kafka({
    brokers: [to.address],
    ssl: to.ca_file && { ca: readFileSync(to.ca_file) },
    sasl: to.token && { mechanism: 'plain', username: 'weir', password: to.token },
    connectionTimeout: 20_000,
    retry: { initialRetryTime: 100, maxRetryTime: 500, retries: 10 },
    logLevel: logLevel.WARN,
    logCreator: () => ({ log }) => console.error(JSON.stringify(log)),
  });
}

exports.produce = async (to, s) => {
  const producer = connect(to).producer({
    idempotent: true,
    maxInFlightRequests: 1,
    transactionalId: s.transactional_id,
    createPartitioner: Partitioners.DefaultPartitioner,
  });
  await producer.connect();
  const sender = s.transactional_id ? await producer.transaction() : producer;
  await sender.send({
    topic: s.topic,
    compression: s.codec === 'gzip' ? CompressionTypes.GZIP : CompressionTypes.None,
    messages: s.records.map((r) => ({
      partition: r.partition,
      key: r.key,
      value: r.value,
      timestamp: r.time_ms,
      headers: Object.fromEntries((r.headers ?? []).map((h) => [h.name, h.value])),
    })),
  });
  if (s.transactional_id) {
    await sender.sendOffsets({ consumerGroupId: s.group, topics: [{ topic: s.topic, partitions: [{ partition: 0, offset: `${s.offset}` }] }] });
    await (s.abort ? sender.abort() : sender.commit());
  }
  await producer.disconnect();
};

exports.consume = async (to, groupId, topic) => {
  const interrupted = once(process, 'SIGINT');
  const consumer = connect(to).consumer({ groupId, heartbeatInterval: 200, maxWaitTimeInMs: 200, sessionTimeout: 10_000 });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    eachMessage: async ({ partition, message }) => {
      const headers = Object.entries(message.headers).map(([name, value]) => ({ name, value: value.toString() }));
      console.log(JSON.stringify({
        partition,
        key: message.key?.toString(),
        value: message.value?.toString(),
        time_ms: Number(message.timestamp),
        headers: headers.length > 0 ? headers : undefined,
      }));
    },
  });
  await interrupted;
  await consumer.disconnect();
};

exports.administer = async (to, topic, groupId) => {
  const admin = connect(to).admin();
  await admin.connect();
  const create = (name, entry) => admin.createTopics({ topics: [{ topic: name, numPartitions: 2, configEntries: [entry] }] });
  await create(topic, { name: 'retention.ms', value: '3600000' });
  await admin.createPartitions({ topicPartitions: [{ topic, count: 3 }] });
  const resource = { type: ConfigResourceTypes.TOPIC, name: topic };
  const alter = (name, value) => admin.alterConfigs({ resources: [{ ...resource, configEntries: [{ name, value }] }] });
  const refusal = await alter('message.timestamp.type', 'LogAppendTime').catch((error) => error.type);
  await alter('retention.ms', '7200000');
  const configs = await admin.describeConfigs({ resources: [{ ...resource, configNames: ['retention.ms'] }] });
  const [{ partitions: [{ offset }] }] = await admin.fetchOffsets({ groupId });
  const result = {
    refusal,
    partitions: (await admin.fetchTopicMetadata({ topics: [topic] })).topics[0].partitions.length,
    retentionMs: configs.resources[0].configEntries[0].configValue,
    listed: (await admin.listGroups()).groups.some((g) => g.groupId === groupId),
    state: (await admin.describeGroups([groupId])).groups[0].state,
    committed: Number(offset),
  };
  await admin.deleteTopicRecords({ topic: groupId, partitions: [{ partition: 0, offset }] });
  await admin.deleteGroups([groupId]);
  await admin.deleteTopics({ topics: [topic] });
  await admin.disconnect();
  return result;
};
