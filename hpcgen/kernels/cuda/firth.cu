// The screen of Firth's test. It has the last two stages of cpu/firth.py, with a pair in each thread.

struct Firth {
    using Beta = Logistic::Beta;

    // What each cell has at the latest coefficients, by which a sample is a case with the chance p.
    struct Cells {
        float p[9], q[9];   // q is 1 - p
        float weight[9];    // n p q
        float residual[9];  // cases - n p
    };

    static __device__ __forceinline__ int size(const Table<9>& table, int cell) {
        return table.n[0][cell] + table.n[1][cell];
    }

    // Return c0 + c1 a + c2 b + c3 ab in a cell.
    static __device__ __forceinline__ float at_cell(const Beta& beta, int cell) {
        return (beta.c0 + cell / 3 * beta.c1) + cell % 3 * (beta.c2 + cell / 3 * beta.c3);
    }

    static __device__ __forceinline__ Cells cells_at(const Table<9>& table, const Beta& beta) {
        const float row_ratio = expf(beta.c1), interaction = expf(beta.c3);
        float row_odds = expf(beta.c0), ratio = expf(beta.c2);
        Cells cells;
#pragma unroll
        for (int a = 0; a < 3; ++a, row_odds *= row_ratio, ratio *= interaction) {
            float odds = row_odds;
#pragma unroll
            for (int cell = 3 * a; cell < 3 * a + 3; ++cell, odds *= ratio) {
                const float q = 1 / (1 + odds), p = odds * q;
                cells.p[cell] = p;
                cells.q[cell] = q;
                cells.weight[cell] = size(table, cell) * (p * q);
                cells.residual[cell] = table.n[1][cell] * q - table.n[0][cell] * p;
            }
        }
        return cells;
    }

    static __device__ __forceinline__ Logistic::RowSums sum_row(const Cells& cells, int a) {
        const float *w = cells.weight + 3 * a, *r = cells.residual + 3 * a;
        return Logistic::add_up({w[0], w[1], w[2]}, {r[0], r[1], r[2]});
    }

    static __device__ __forceinline__ Logistic::Factors factorise(const Cells& cells) {
        return Logistic::factorise(sum_row(cells, 0), sum_row(cells, 1), sum_row(cells, 2));
    }

    // Return the variance of a cell's fitted log odds, x' I^-1 x.
    static __device__ __forceinline__ float variance(const Logistic::Factors& f, int cell) {
        const float t1 = cell / 3 - f.l10;
        const float t2 = cell % 3 - (f.l20 + f.l21 * t1);
        const float t3 = cell / 3 * (cell % 3) - (f.l30 + f.l31 * t1) - f.l32 * t2;
        return (f.i0 + t1 * t1 * f.i1) + t2 * t2 * f.i2 + t3 * t3 * f.i3;
    }

    // Return whether the statistic is provably below the cutoff, from any point of the null model.
    static __device__ __forceinline__ bool is_bounded_below(const Table<9>& table,
                                                            const Cells& cells,
                                                            const Logistic::Factors& factors,
                                                            float cutoff) {
        const Beta step = Logistic::substitute(factors).step;
        float squares = 0, stretched_squares = 0, most_stretch = 0, most_variance = 0;
#pragma unroll
        for (int cell = 0; cell < 9; ++cell) {
            if (!size(table, cell)) continue;
            const float cell_variance = variance(factors, cell);
            const float move = at_cell(step, cell) + cell_variance * (0.5f - cells.p[cell]);
            const float stretch = fmaxf(cells.p[cell] * move, -cells.q[cell] * move);
            const float square = cells.weight[cell] * move * move;
            squares += square;
            stretched_squares += square * stretch;
            most_stretch = fmaxf(most_stretch, stretch);
            most_variance = fmaxf(most_variance, cell_variance);
        }
        const float concavity = 1 - most_variance / 2;
        const float least = (cutoff - MARGIN) / (1 + 2 * MARGIN);
        return squares * concavity + stretched_squares < least * concavity * concavity &&
               concavity > LEAST_CONCAVITY && most_stretch < concavity;
    }

    // Return twice the penalised log likelihood. Then give each cell half a case and half a control
    // for each unit of its leverage, so that a Newton step from there climbs that likelihood.
    static __device__ __forceinline__ float penalise(const Table<9>& table, const Beta& beta,
                                                     const Logistic::Factors& f, Cells& cells) {
        float likelihood = 0;
#pragma unroll
        for (int cell = 0; cell < 9; ++cell) {
            const float p = cells.p[cell], q = cells.q[cell];
            likelihood += table.n[1][cell] * at_cell(beta, cell) + size(table, cell) * logf(q);
            const float leverage = cells.weight[cell] * variance(f, cell);
            cells.weight[cell] += leverage * (p * q);
            cells.residual[cell] += leverage * (0.5f - p);
        }
        return 2 * likelihood - logf(f.i0 * f.i1 * f.i2 * f.i3);
    }

    // Return the most that a step moves the log odds of an occupied cell.
    static __device__ __forceinline__ float longest_move(const Table<9>& table, const Beta& step) {
        float longest = 0;
#pragma unroll
        for (int cell = 0; cell < 9; ++cell)
            if (size(table, cell)) longest = fmaxf(longest, fabsf(at_cell(step, cell)));
        return longest;
    }

    // Return the coefficients after a step, which is shortened to LONGEST_MOVE if need be.
    static __device__ __forceinline__ Beta moved(const Beta& beta, const Beta& step, float move) {
        const float length = LONGEST_MOVE / fmaxf(move, LONGEST_MOVE);
        return {beta.c0 + length * step.c0, beta.c1 + length * step.c1, beta.c2 + length * step.c2,
                beta.c3 + length * step.c3};
    }

    // Return whether the statistic may reach the cutoff, or there is none, or no cell has both
    // classes. NaN passes.
    static __device__ __forceinline__ bool passes(const Table<9>& table, float cutoff, float) {
        float controls = 0, cases = 0;
        bool is_mixed = false;
#pragma unroll
        for (int cell = 0; cell < 9; ++cell) {
            controls += table.n[0][cell];
            cases += table.n[1][cell];
            is_mixed |= table.n[0][cell] && table.n[1][cell];
        }
        const float n = controls + cases;
        if (!(is_mixed && n > 4.5f && cutoff > 0)) return true;

        // Fit the main effects from the share of cases, and try the bound at each step.
        Beta beta = {logf(cases / controls), 0, 0, 0};
#pragma unroll 1
        for (int t = 0;; ++t) {
            const Cells cells = cells_at(table, beta);
            Logistic::Factors factors = factorise(cells);
            if (!factors.is_sound) return true;
            if (is_bounded_below(table, cells, factors, cutoff)) return false;
            factors.g3 = 0;
            const Logistic::Newton null = Logistic::substitute(factors);
            if (t == MAX_NULL_STEPS || !(null.decrement > NULL_SETTLED)) break;
            beta = moved(beta, null.step, longest_move(table, null.step));
        }

        // Climb the full model from there. The null model's top is no lower than this start.
        float start = 0;
#pragma unroll 1
        for (int t = 0; t < MAX_STEPS; ++t) {
            Cells cells = cells_at(table, beta);
            const Logistic::Factors factors = factorise(cells);
            if (!(factors.is_sound && beta.largest() < MAX_LOG_ODDS)) break;
            const float value = penalise(table, beta, factors, cells);
            if (!t) start = value - LIKELIHOOD_ROUNDING * (n - value);
            const Logistic::Newton full = Logistic::substitute(factorise(cells));
            const float move = longest_move(table, full.step);
            const float highest = value - start + REMAINING_GAIN * full.decrement + FIRTH_MARGIN;
            if (move < NEAR_MOVE && highest < cutoff) return false;
            if (!(move > FINISHED && value - start < cutoff)) break;
            beta = moved(beta, full.step, move);
        }
        return true;
    }
};
