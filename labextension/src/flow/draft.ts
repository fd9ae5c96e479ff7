import { isProgram } from '../run/draft';
import { isLeftOpen, wordsOf } from '../run/words';
import { trans } from '../translation';

/** A step, as the builder's form has it. */
export interface IStepDraft {
  /** Stays the same when the step is renamed. */
  key: number;
  /** Empty: it is named after its file. */
  name: string;
  file: string;
  args: string;
  template: string;
  /** The keys of earlier steps. */
  after: number[];
}

const STEP_NAME = /^[\p{L}\p{N}_][\p{L}\p{N}_.-]{0,59}$/u;

const stemOf = ({ name, file, key }: IStepDraft): string =>
  name.trim() ||
  file
    .trim()
    .replace(/^.*\/|\.[^./]*$/g, '')
    .replace(/[^\p{L}\p{N}_.-]+/gu, '-') ||
  `step-${key}`;

/** A file that is run again gives `train-2`. */
export function nameOf(step: IStepDraft, steps: IStepDraft[]): string {
  const stem = stemOf(step);
  const alike = steps.filter(other => other.key < step.key && stemOf(other) === stem).length;
  return alike && !step.name.trim() ? `${stem}-${alike + 1}` : stem;
}

export const namesAfter = (step: IStepDraft, steps: IStepDraft[]): string[] =>
  steps.filter(({ key }) => step.after.includes(key)).map(other => nameOf(other, steps));

/** By `KEY.FIELD`. The controller finds the rest. */
export function mistakesIn(steps: IStepDraft[]): Record<string, string> {
  const found: Record<string, string> = {};
  steps.forEach((step, index) => {
    if (!isProgram(step.file.trim())) {
      found[`${step.key}.file`] = trans.__('Pick a .py, .sh, .ipynb, .R or .jar file.');
    }
    if (!STEP_NAME.test(nameOf(step, steps))) {
      found[`${step.key}.name`] = trans.__('Use up to 60 letters, digits, ".", "_" and "-".');
    } else if (steps.slice(0, index).some(other => nameOf(other, steps) === nameOf(step, steps))) {
      found[`${step.key}.name`] = trans.__('An earlier step has this name.');
    }
    if (isLeftOpen(step.args)) {
      found[`${step.key}.args`] = trans.__('A quote is not closed.');
    }
  });
  return found;
}

/** JSON's strings are YAML's too. */
const quoted = (text: string): string =>
  /^[A-Za-z_][\w./-]*$/.test(text) && !/^(null|true|false)$/i.test(text) ? text : JSON.stringify(text);

export function yamlOf(steps: IStepDraft[]): string {
  const list = (field: string, items: string[]): string[] =>
    items.length ? [`    ${field}: [${items.map(quoted).join(', ')}]`] : [];
  const lines = steps.flatMap(step => [
    `  ${quoted(nameOf(step, steps))}:`,
    `    file: ${quoted(step.file.trim())}`,
    ...list('args', wordsOf(step.args)),
    ...list('templates', step.template ? [step.template] : []),
    ...list('after', namesAfter(step, steps))
  ]);
  return ['steps:', ...lines, ''].join('\n');
}
