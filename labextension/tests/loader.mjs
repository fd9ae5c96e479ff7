/** Lets Node import the panel's TypeScript as it is. `npm run lint` checks the types. */
import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { URL } from 'node:url';

const ts = createRequire(import.meta.url)('typescript');
const compilerOptions = { module: 'ES2022', target: 'ES2022', inlineSourceMap: true };

/** Our imports and JupyterLab's are written for a bundler, with no suffix. */
export function resolve(specifier, context, next) {
  const suffixes = specifier.startsWith('.') ? ['.ts', '.js'] : [];
  const suffix = suffixes.find(suffix => existsSync(new URL(specifier + suffix, context.parentURL)));
  return next(specifier + (suffix ?? ''), context);
}

export function load(url, context, next) {
  if (!url.endsWith('.ts')) {
    return next(url, context);
  }
  const { outputText } = ts.transpileModule(readFileSync(new URL(url), 'utf8'), {
    compilerOptions,
    fileName: url
  });
  return { format: 'module', source: outputText, shortCircuit: true };
}
