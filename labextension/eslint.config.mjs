import js from '@eslint/js';
import hooks from 'eslint-plugin-react-hooks';
import ts from 'typescript-eslint';

export default ts.config(
  { ignores: ['src/generated'] },
  js.configs.recommended,
  ts.configs.recommendedTypeChecked,
  hooks.configs['recommended-latest'],
  {
    languageOptions: { parserOptions: { projectService: true } },
    rules: { curly: 'error', eqeqeq: 'error', 'react-hooks/exhaustive-deps': 'error' }
  },
  // Node's runner awaits its own tests.
  { files: ['tests/*.ts'], rules: { '@typescript-eslint/no-floating-promises': 'off' } },
  { files: ['**/*.mjs'], ...ts.configs.disableTypeChecked }
);
