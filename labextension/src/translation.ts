import { ITranslator, nullTranslator } from '@jupyterlab/translation';

const DOMAIN = 'jupyter_deque';

/** A page has one language, so one bundle serves every component. */
export let trans = nullTranslator.load(DOMAIN);

export function setTranslator(translator: ITranslator | null): void {
  trans = (translator ?? nullTranslator).load(DOMAIN);
}
