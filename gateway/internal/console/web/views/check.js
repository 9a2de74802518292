// "rattan check" for a file that is pasted or picked.

import { call } from '../lib/api.js';
import { fill, h } from '../lib/dom.js';
import { sentence } from '../lib/text.js';
import { failure, findingCounts, findingList } from '../ui/findings.js';
import { afterTyping, live } from '../ui/live.js';
import { badge, button, card, code, empty, form, input, labelled, note, pageHead, select } from '../ui/parts.js';
import { flowMatrix, verdictCounts } from './flow-matrix.js';

/** @import {View} from '../ui/live.js' */

// The API takes 16 MiB, and base64 adds a third.
const MAX_FILE_MIB = 11;
const PROFILES = ['service-fabric', 'kubernetes', 'aks', 'mesos', 'marathon', 'zookeeper'];
const NETWORK_KINDS = ['FILE_KIND_ARM', 'FILE_KIND_AZURE_EXPORT', 'FILE_KIND_TERRAFORM'];

/** @param {HTMLInputElement} box */
const items = (box) => box.value.split(/[\s,]+/).filter(Boolean);

/** @param {Blob} blob @returns {Promise<string>} */
function base64(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).replace(/^.*,/, ''));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}

/** @param {HTMLTextAreaElement} area @param {number} line */
function selectLine(area, line) {
  const lines = area.value.split('\n');
  const start = lines.slice(0, line - 1).reduce((length, text) => length + text.length + 1, 0);
  area.focus();
  area.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
  area.scrollTop = (area.scrollHeight * (line - 1)) / lines.length - area.clientHeight / 2;
}

/** What the file does not say about its surroundings. */
function surroundings() {
  const profile = select({}, { '': 'What the file shows', ...Object.fromEntries(PROFILES.map((name) => [name, name])) });
  const [vnet, kubernetes] = [input({ placeholder: '10.0.0.0/16' }), input({ placeholder: '1.7' })];
  const [myid, state] = [input({ placeholder: '1' }), input({ placeholder: 's3://clusters' })];
  const parameters = h('textarea', { rows: 2, placeholder: 'name=value', spellcheck: 'false' });
  return {
    element: h('div', 'grid', labelled('What runs in the network', profile), labelled('Virtual network', vnet), labelled('Kubernetes version', kubernetes),
      labelled('myid of a zoo.cfg', myid), labelled('kops state store', state), labelled("A template's parameters", parameters)),
    /** @param {string} name The file's. */
    read: (name) => ({
      network: { profiles: [profile.value].filter(Boolean), vnet: items(vnet), kubernetesVersion: kubernetes.value.trim() },
      template: { parameters: Object.fromEntries([...parameters.value.matchAll(/^\s*([^=\n]+?)\s*=(.*)$/gm)].map(([, key, value]) => [key, value?.trim()])) },
      kops: { stateStore: state.value.trim() },
      zookeeper: { myids: myid.value.trim() ? { [name]: myid.value.trim() } : {} },
    }),
  };
}

/** Lets one ask about any flows, besides those that are required. */
function tracer() {
  const direction = select({}, { DIRECTION_INBOUND: 'Inbound', DIRECTION_OUTBOUND: 'Outbound' });
  const protocol = select({}, { Tcp: 'TCP', Udp: 'UDP' });
  const [from, to, ports] = [input({ value: 'Internet VirtualNetwork AzureLoadBalancer' }), input({ value: 'VirtualNetwork' }), input({ value: '22 80 443 3389' })];
  /** The file, and what is known of it. */
  let subject = {};
  const matrix = live(async () => {
    const flows = items(ports).flatMap((port) => items(from).flatMap((source) => items(to).map((destination) =>
      ({ direction: direction.value, protocol: protocol.value, source, destination, ports: port }))));
    if (flows.length === 0) return empty('Give a source, a destination and a port');
    /** @type {Api.TraceFlowsResponse} */
    const { traces } = await call('POST', 'flows:trace', { body: { ...subject, flows } });
    return flowMatrix(flows.flatMap((flow, i) => {
      const trace = traces[i];
      return trace ? [{ ...flow, ...trace, purpose: '', traffic: `${flow.protocol.toUpperCase()} port ${flow.ports}` }] : [];
    }), (flow) => `${flow.traffic} of ${flow.destination}`, () => '');
  });
  const question = form('question', matrix.renew, labelled('Direction', direction), labelled('Protocol', protocol), labelled('From', from), labelled('To', to), labelled('Ports', ports));
  question.addEventListener('input', afterTyping(matrix.renew));
  const element = card('Try other flows', note('Addresses, ranges or tags, with spaces between'), question, matrix.element);
  return {
    /** @param {object} file */
    about(file) {
      subject = file;
      void matrix.renew();
      return element;
    },
  };
}

/** @returns {View} */
export function checkView() {
  const text = h('textarea', { class: 'source', wrap: 'off', spellcheck: 'false', 'aria-label': 'File', placeholder: 'Paste an Azure template or export, a Terraform plan, a kops manifest, a zoo.cfg, or a manifest of records' });
  const picker = h('input', { type: 'file', 'aria-label': 'Open a file' });
  const [options, trace, results] = [surroundings(), tracer(), h('div', { class: 'stack', 'aria-live': 'polite' })];
  /** A file that was picked is sent as its bytes, until its text is edited. @type {File | undefined} */
  let picked;
  let newest = 0;

  async function report() {
    const blob = picked ?? new Blob([text.value]);
    if (blob.size > MAX_FILE_MIB << 20) throw new Error(`The file is over ${MAX_FILE_MIB} MiB. "rattan check" takes larger ones.`);
    const file = { name: picked?.name ?? 'pasted', content: await base64(blob) };
    const known = options.read(file.name);
    /** @type {Api.ValidateFilesResponse} */
    const { findings, files: [summary], flows } = await call('POST', 'files:validate', { body: { files: [file], ...known, returnFlows: true } });
    const required = flows.map((flow) => ({ ...flow, decisions: flow.denials }));
    const isNetwork = Boolean(summary?.checked) && NETWORK_KINDS.includes(summary?.kind ?? '');
    return () => [
      isNetwork && card('Required flows', verdictCounts(required),
        required.length > 0 ? flowMatrix(required, (flow) => `to ${flow.destination}`, (flow) => flow.traffic) : empty('The file does not show what runs behind its rules', 'Choose that above, to see which of its flows are blocked.')),
      card('Findings', findings.length > 0 ? findingCounts(findings) : badge('none', 'good'),
        findingList(findings, (f) => [f.line > 0 && button(`line ${f.line}`, () => selectLine(text, f.line), { class: 'quiet' }), f.record && code(f.record)]),
        summary?.checked && h('div', 'pager muted', `Checked: ${sentence(summary.checked)}.`)),
      isNetwork && trace.about({ file, template: known.template, network: known.network }),
    ];
  }

  async function check() {
    const turn = ++newest;
    if (!picked && text.value.trim() === '') return fill(results);
    results.classList.add('stale');
    const draw = await report().catch((/** @type {unknown} */ error) => () => failure(error));
    if (turn !== newest) return;
    results.classList.remove('stale');
    fill(results, draw());
  }

  text.addEventListener('input', () => {
    picked = undefined;
    picker.value = '';
  });
  picker.addEventListener('change', async () => {
    picked = picker.files?.[0];
    text.value = picked && picked.size <= MAX_FILE_MIB << 20 ? await picked.text() : '';
    await check();
  });
  const entry = form('card check-form', check, h('div', '', text, picker), options.element);
  entry.addEventListener('input', afterTyping(check));
  return { title: 'Check a file', content: [pageHead('Check a file', 'It is checked as you paste or type, and is not stored.'), entry, results] };
}
