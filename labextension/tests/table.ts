import assert from 'node:assert/strict';
import { describe, it } from 'node:test';

/** A test for each named case: what `check` gives for the case's input must equal its expected value. */
export function table<Input, Output>(
  title: string,
  check: (input: Input) => Output | Promise<Output>,
  cases: Record<string, [NoInfer<Input>, NoInfer<Output>]>
): void {
  describe(title, () => {
    for (const [name, [input, expected]] of Object.entries(cases)) {
      it(name, async () => assert.deepEqual(await check(input), expected));
    }
  });
}
