// The parts of the API's replies that the console reads. /openapi.json has the whole.

/**
 * @typedef {object} Identity
 * @property {boolean} authentication
 * @property {boolean} admin
 * @property {string} [version]
 * @property {string} [name]
 * @property {string} [customer]
 * @property {string[]} [publish]
 * @property {string[]} [consume]
 * @property {string[]} [groups]
 *
 * @typedef {object} Event
 * @property {string} topic
 * @property {number} partition
 * @property {number} offset
 * @property {string} id
 * @property {string} time
 * @property {string} received
 * @property {string} [type]
 * @property {string} [key]
 * @property {string} [key_base64]
 * @property {Object<string, Header|Header[]>} [headers]
 * @property {string} [value] the exact JSON text; see parseEvents
 * @property {string} [text]
 * @property {string} [base64]
 *
 * @typedef {string|null|{base64: string}} Header
 * @typedef {{partition: number, start: number, end: number, leader?: number, replicas?: number[], in_sync_replicas?: number[]}} Bounds
 * @typedef {{topic: string, partition: number}} TopicPartition
 *
 * @typedef {object} Topic
 * @property {string} name
 * @property {number} partitions
 * @property {number} bytes
 * @property {Bounds[]} offsets
 * @property {string} retention
 * @property {number} retention_bytes
 * @property {number} max_event_bytes
 * @property {number} segment_bytes
 * @property {string} compression
 * @property {boolean} compact
 * @property {string} dedup_window
 * @property {string} effective_dedup_window
 * @property {string} [dedup_window_reason]
 * @property {number} replication_factor
 * @property {number} min_insync_replicas
 * @property {string|null} subject
 * @property {{verify?: string}|null} [webhook]
 *
 * @typedef {object} Group
 * @property {string} name
 * @property {string[]} topics
 * @property {string} order
 * @property {string} lease
 * @property {boolean} paused
 * @property {boolean} [kafka]
 * @property {number} lag
 * @property {number} redriving
 * @property {string} dead_letter
 * @property {{min: string, max: string}} backoff
 * @property {number} [max_attempts]
 * @property {string} [filter]
 * @property {string} [skip_duplicates]
 * @property {{url: string}|null} [push]
 * @property {(TopicPartition & {committed: number, end: number, lag: number})[]} offsets
 * @property {{name: string, last_seen: string, partitions: TopicPartition[]}[]} members
 * @property {{consumer?: string, events: number, expires: string, partitions: TopicPartition[]}[]} leases
 * @property {(TopicPartition & {offset: number, cause: string, since: string, detail: string})[]} blocked
 * @property {(TopicPartition & {from: number, to: number})[]} gaps
 *
 * @typedef {object} Job a source, enricher, alert rule or connector, with its own counters
 * @property {'sources'|'enrichers'|'alerts'|'connectors'} family added by the console
 * @property {string} [kind] of a connector: the member, here and in the definition, that is its own
 * @property {string} name
 * @property {'starting'|'snapshotting'|'streaming'|'retrying'|'paused'|'failed'} state
 * @property {string} since
 * @property {boolean} declared
 * @property {number|string} lag events, or for a source a duration
 * @property {string} [last_error]
 * @property {string} [last_error_at]
 * @property {{input?: string, output?: string, topic?: string, tables?: string[], publication?: string}} definition
 * @property {{table: string, tables: number, tables_done: number, rows: number, estimated_rows: number}} [snapshot]
 * @property {Object<string, {entries: number, closed_before?: string, late: number, duplicates: number, overflowed: number}>} [windows]
 * @property {{from_lsn: string, to_lsn: string}} [missed]
 *
 * @typedef {Identity & {id: string, monitor?: boolean, created: string, expires?: string,
 *   quota?: {requests_per_second?: number, bytes_per_second?: number}}} Token
 */

/**
 * What main.js gives a page, and what the page gives back.
 *
 * @typedef {object} Visit
 * @property {string} name the topic, group, job or customer in the address
 * @property {URLSearchParams} query
 * @property {Identity} identity
 * @property {AbortSignal} signal aborts when the user leaves
 * @property {() => void} redraw
 * @property {() => Promise<void>} refresh loads now, and redraws
 *
 * @typedef {object} Page
 * @property {string} title
 * @property {() => Promise<void>} load called at first and then every few seconds
 * @property {() => import('./dom.js').View} view called once a load has succeeded
 */
export {};
