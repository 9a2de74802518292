// Writes api.d.ts from the OpenAPI document, so that tsc holds the console to the API as it is.

import { readFileSync, writeFileSync } from 'node:fs';

/**
 * @typedef {object} Schema
 * @property {string} [$ref]
 * @property {string} [type]
 * @property {string} [format]
 * @property {string[]} [enum]
 * @property {Schema} [items]
 * @property {Schema} [additionalProperties]
 * @property {Record<string, Schema>} [properties]
 */

/** @type {{definitions: Record<string, Schema>, paths: Record<string, {get?: {responses: {200: {schema: Schema}}}}>}} */
const { definitions, paths } = JSON.parse(readFileSync(new URL('../../gateway/internal/stubs/openapi.swagger.json', import.meta.url), 'utf8'));

/** @param {string} reference */
const keyOf = (reference) => reference.replace('#/definitions/', '');

/** @param {string} key */
const nameOf = (key) => key.replace(/^v1/, '').replaceAll('.', '_');

/** Replies spell out every default, but for a message that is not set. @param {Schema} schema */
const isMessage = ({ $ref, format }) => format === 'date-time' || ($ref !== undefined && !definitions[keyOf($ref)]?.enum);

/** @param {Schema} schema @returns {string} */
function typeOf(schema) {
  if (schema.$ref) return nameOf(keyOf(schema.$ref));
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(' | ');
  if (schema.items) return `(${typeOf(schema.items)})[]`;
  if (schema.additionalProperties) return `Record<string, ${typeOf(schema.additionalProperties)}>`;
  if (schema.type !== 'object') return schema.type === 'integer' ? 'number' : (schema.type ?? 'unknown');
  return `{ ${Object.entries(schema.properties ?? {}).map(([name, field]) => `${name}${isMessage(field) ? '?' : ''}: ${typeOf(field)};`).join(' ')} }`;
}

/** The replies to GET, by the first part of the path. @param {string} name @param {RegExp} shape */
function replies(name, shape) {
  const members = Object.entries(paths).map(([path, { get }]) => get && shape.test(path) ? `${path.split('/')[2]}: ${typeOf(get.responses[200].schema)}; ` : '');
  return `  interface ${name} { ${members.join('')}}\n`;
}

const types = Object.entries(definitions).map(([key, schema]) => `  type ${nameOf(key)} = ${typeOf(schema)};\n`);
types.push(replies('Lists', /^\/v1\/\w+$/), replies('Items', /^\/v1\/\w+\/\{\w+\}$/));
writeFileSync(new URL('api.d.ts', import.meta.url), `declare namespace Api {\n${types.join('')}}\n`);
