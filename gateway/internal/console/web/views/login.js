import { token } from '../lib/api.js';
import { fill, h } from '../lib/dom.js';
import { sentence } from '../lib/text.js';
import { brand } from '../ui/shell.js';
import { button, code, form, input, labelled, note, notice } from '../ui/parts.js';

/** @import {Content} from '../lib/dom.js' */

/** @param {Content} content */
const alone = (content) => fill(document.body, h('main', 'gate', brand(), content));

/** Asks for a token, and returns once one was given. @param {string} refusal Why the last was not taken. @returns {Promise<void>} */
export function askForToken(refusal) {
  return new Promise((resolve) => {
    // Only such characters can be sent in a header.
    const secret = input({ type: 'password', required: true, autocomplete: 'current-password', pattern: '\\s*[ -~]+\\s*', title: 'A token is plain ASCII' });
    const submit = () => resolve(token.set(secret.value.trim()));
    document.title = 'Sign in · Rattan';
    alone(form('card padded stack', submit, h('h1', '', 'Sign in'), refusal && notice('bad', sentence(refusal)), labelled('Token', secret), h('button', 'primary', 'Sign in'),
      note(['An admin makes one with ', code('rattan token create'), '. For ', code('rattan bamboo'), ' it is the one that it was started with. It is kept until this tab closes.'])));
    secret.focus();
  });
}

/** Says why the console cannot start, and returns when it is to try again. @param {string} cause @param {number} ms @returns {Promise<void>} */
export function showOutage(cause, ms) {
  return new Promise((resolve) => {
    alone(h('div', 'card padded stack', h('h1', '', 'Rattan is not ready'), notice('bad', sentence(cause)), button('Try again', resolve)));
    setTimeout(resolve, ms);
  });
}
